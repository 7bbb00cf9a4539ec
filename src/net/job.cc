#include "net/job.h"

#include <mutex>
#include <vector>

#include "base/os/fork.h"
#include "net/exchange.h"

namespace nybble::net {
namespace {

// An exchange, as seen from the process that opened it. A forked child must not touch it.
class OwnExchange {
 public:
  explicit OwnExchange(std::shared_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}

  bool is_inherited() const { return depth_ != fork_depth(); }

  Exchange* operator->() const {
    if (is_inherited())
      fail(ErrorCode::FailedPrecondition, "a forked process is no member of its parent's job");
    return exchange_.get();
  }

 private:
  std::shared_ptr<Exchange> exchange_;
  uint32_t depth_ = fork_depth();
};

class OpenJob final : public Job, public std::enable_shared_from_this<OpenJob> {
 public:
  OpenJob(std::vector<std::string> cards, std::shared_ptr<Exchange> exchange)
      : cards_(std::move(cards)), exchange_(std::move(exchange)) {}
  ~OpenJob() override { close(); }

  const std::string& card(int64_t process) const override { return cards_.at(process); }
  std::unique_ptr<Meeting> meet(const Agenda& agenda) override;

  const OwnExchange& exchange() const { return exchange_; }
  void close() {
    if (!exchange_.is_inherited()) exchange_->close();
  }

 private:
  std::vector<std::string> cards_;
  OwnExchange exchange_;
};

class OpenMeeting final : public Meeting {
 public:
  OpenMeeting(std::shared_ptr<OpenJob> job, const Agenda& agenda)
      : job_(std::move(job)), room_(job_->exchange()->enter(agenda)) {}
  ~OpenMeeting() override { abandon("it left early"); }

  void send(int64_t process, const Tag& tag, Memory bytes) override {
    job_->exchange()->send(*room_, process, tag, bytes);
  }
  Memory receive(int64_t process, const Tag& tag, int64_t bytes, Patience patience) override {
    return job_->exchange()->receive(*room_, process, tag, bytes, patience);
  }
  void finish(Patience patience) override { job_->exchange()->finish(*room_, patience); }
  void abandon(std::string_view reason) noexcept override {
    try {
      job_->exchange()->abandon(*room_, reason);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others time out.
    }
  }

 private:
  std::shared_ptr<OpenJob> job_;
  std::shared_ptr<Room> room_;
};

std::unique_ptr<Meeting> OpenJob::meet(const Agenda& agenda) {
  return std::make_unique<OpenMeeting>(shared_from_this(), agenda);
}

// Closes the jobs that the host never destroys. Being made at load, it ends after the handlers that
// let programs finish at exit, and before the libraries of UCX do.
class JobsAtExit {
 public:
  ~JobsAtExit() {
    std::unique_lock lock(mutex_);
    const auto jobs = std::move(jobs_);
    lock.unlock();
    for (const auto& weak : jobs) {
      if (const auto job = weak.lock()) job->close();
    }
  }

  void add(const std::shared_ptr<OpenJob>& job) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(jobs_, [](const auto& weak) { return weak.expired(); });
    jobs_.push_back(job);
  }

 private:
  ForkSafeMutex mutex_;
  std::vector<std::weak_ptr<OpenJob>> jobs_;
} jobs_at_exit;

}  // namespace

std::shared_ptr<Job> Job::join(int64_t process, int64_t processes, Store& store,
                               std::string_view card, const Settings& settings) {
  const Timeouts timeouts{std::chrono::seconds(settings.peer_timeout),
                          std::chrono::seconds(settings.collective_timeout)};
  Roster roster = call_roll(process, processes, store, card, timeouts.collective);
  auto job =
      std::make_shared<OpenJob>(std::move(roster.cards), Exchange::open(process, roster, timeouts));
  jobs_at_exit.add(job);
  return job;
}

}  // namespace nybble::net
