// The wire as UCX's active messages.
#include <ucp/api/ucp.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "net/ucx/gate.h"
#include "net/wire.h"

namespace nybble::net {
namespace {

constexpr unsigned kMessageId = 0;
constexpr std::chrono::milliseconds kClosingLimit{200};

void check(ucs_status_t status, std::string_view action) {
  if (status == UCS_OK) return;
  fail(ErrorCode::Unavailable, "UCX cannot {}: {}. UCX_LOG_LEVEL=warn has it say why", action,
       ucs_status_string(status));
}

void complete(Transfer& transfer, ucs_status_t status) {
  transfer.succeeded = status == UCS_OK;
  transfer.next_done = std::exchange(*transfer.done_list, &transfer);
}

// Only a request that did not end at once has its callback called.
void started(Transfer& transfer, ucs_status_ptr_t request) {
  if (!UCS_PTR_IS_PTR(request)) complete(transfer, UCS_PTR_STATUS(request));
}

void on_sent(void* request, ucs_status_t status, void* transfer) {
  complete(*static_cast<Transfer*>(transfer), status);
  ucp_request_free(request);
}

void on_received(void* request, ucs_status_t status, size_t /*bytes*/, void* transfer) {
  on_sent(request, status, transfer);
}

class UcxWire final : public Wire {
 public:
  explicit UcxWire(const Options& options) {
    if (options.gate) gate_.emplace(*options.gate);
    const ucp_params_t features{.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    ucp_context_h context = nullptr;
    check(ucp_init(&features, nullptr, &context), "start");
    context_.reset(context);

    const ucp_worker_params_t threads{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h worker = nullptr;
    ucs_status_t status = UCS_OK;
    const auto create = [&] { status = ucp_worker_create(context, &threads, &worker); };
    gate_ ? gate_->guard(create) : create();
    check(status, "open its devices");
    worker_.reset(worker);
    check(ucp_worker_get_efd(worker, &events_), "wait for events");
  }

  ~UcxWire() override {
    receiver_ = nullptr;
    for (size_t process = 0; process < links_.size(); ++process) disconnect(process);
    const auto limit = std::chrono::steady_clock::now() + kClosingLimit;
    while (closing_ > 0 && std::chrono::steady_clock::now() < limit) {
      if (!progress()) std::this_thread::yield();
    }
    worker_.reset();
  }

  Address address() const override {
    ucp_address_t* bytes = nullptr;
    size_t size = 0;
    check(ucp_worker_get_address(worker_.get(), &bytes, &size), "tell its address");
    Address address{.engine = std::string(reinterpret_cast<const char*>(bytes), size)};
    ucp_worker_release_address(worker_.get(), bytes);
    if (gate_) address.gates = gate_->endpoints();
    return address;
  }

  void introduce(std::vector<Address> processes, Receiver& receiver) override {
    for (Address& address : processes) {
      for (const std::string& endpoint : address.gates) {
        if (gate_) gate_->trust(endpoint);
      }
      links_.push_back({.wire = this, .address = std::move(address.engine)});
    }
    breaks_.reserve(links_.size());
    receiver_ = &receiver;
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = kMessageId,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = this};
    check(ucp_worker_set_am_recv_handler(worker_.get(), &handler), "take messages");
  }

  void send(int64_t process, std::string_view head, Transfer& transfer) noexcept override {
    transfer.done_list = &done_;
    Link& link = links_[process];
    if (link.endpoint == nullptr && !link.is_over) connect(link);
    if (link.is_over) return complete(transfer, UCS_ERR_NOT_CONNECTED);
    const std::span body = transfer.body;
    const ucp_request_param_t how{
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .flags = body.size() <= kLargestEagerBody ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV,
        .cb = {.send = on_sent},
        .user_data = &transfer};
    started(transfer, ucp_am_send_nbx(link.endpoint, kMessageId, head.data(), head.size(),
                                      body.data(), body.size(), &how));
  }

  void disconnect(int64_t process) noexcept override {
    Link& link = links_[process];
    link.is_over = true;
    if (link.endpoint == nullptr) return;
    const ucp_request_param_t how{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS |
                                                  UCP_OP_ATTR_FIELD_CALLBACK |
                                                  UCP_OP_ATTR_FIELD_USER_DATA,
                                  .flags = UCP_EP_CLOSE_FLAG_FORCE,
                                  .cb = {.send = on_closed},
                                  .user_data = this};
    ucs_status_ptr_t request = ucp_ep_close_nbx(std::exchange(link.endpoint, nullptr), &how);
    if (UCS_PTR_IS_PTR(request)) ++closing_;
  }

  bool progress() noexcept override { return ucp_worker_progress(worker_.get()) != 0; }

  Transfer* take_done() noexcept override {
    return done_ != nullptr ? std::exchange(done_, done_->next_done) : nullptr;
  }

  std::optional<Break> take_break() noexcept override {
    if (breaks_.empty()) return {};
    const Break latest = breaks_.back();
    breaks_.pop_back();
    return latest;
  }

  int arm() noexcept override { return ucp_worker_arm(worker_.get()) == UCS_OK ? events_ : -1; }

  void wake() noexcept override { ucp_worker_signal(worker_.get()); }

 private:
  struct Link {
    UcxWire* wire;
    std::string address;
    ucp_ep_h endpoint = nullptr;
    bool is_over = false;
  };

  void connect(Link& link) {
    const ucp_ep_params_t peer{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = reinterpret_cast<const ucp_address_t*>(link.address.data()),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_broken, .arg = &link}};
    const ucs_status_t status = ucp_ep_create(worker_.get(), &peer, &link.endpoint);
    if (status == UCS_OK) return;
    link.endpoint = nullptr;
    on_broken(&link, nullptr, status);
  }

  static void on_broken(void* context, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    Link& link = *static_cast<Link*>(context);
    if (std::exchange(link.is_over, true)) return;
    link.wire->breaks_.push_back({&link - link.wire->links_.data(), ucs_status_string(status)});
  }

  static void on_closed(void* request, ucs_status_t /*status*/, void* wire) {
    --static_cast<UcxWire*>(wire)->closing_;
    ucp_request_free(request);
  }

  static ucs_status_t on_message(void* context, const void* head, size_t head_bytes, void* body,
                                 size_t body_bytes, const ucp_am_recv_param_t* message) {
    UcxWire& wire = *static_cast<UcxWire*>(context);
    if (wire.receiver_ == nullptr) return UCS_OK;
    Transfer* transfer =
        wire.receiver_->on_message({static_cast<const char*>(head), head_bytes}, body_bytes);
    if (transfer == nullptr) return UCS_OK;
    transfer->done_list = &wire.done_;
    if ((message->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
      std::copy_n(static_cast<const std::byte*>(body), body_bytes, transfer->body.data());
      complete(*transfer, UCS_OK);
      return UCS_OK;
    }
    const ucp_request_param_t how{
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb = {.recv_am = on_received},
        .user_data = transfer};
    started(*transfer, ucp_am_recv_data_nbx(wire.worker_.get(), body, transfer->body.data(),
                                            body_bytes, &how));
    return UCS_OK;
  }

  std::optional<Gate> gate_;
  std::unique_ptr<ucp_context, decltype(&ucp_cleanup)> context_{nullptr, ucp_cleanup};
  std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> worker_{nullptr, ucp_worker_destroy};
  int events_ = -1;
  Receiver* receiver_ = nullptr;
  std::vector<Link> links_;
  std::vector<Break> breaks_;
  Transfer* done_ = nullptr;
  int64_t closing_ = 0;
};

}  // namespace

Wire* nybble_open_wire(const Wire::Options& options) { return new UcxWire(options); }

}  // namespace nybble::net
