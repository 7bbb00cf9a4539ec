#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <typeinfo>

#include "base/error.h"

namespace nybble::ir {

struct Node;

// What an op knows besides its operands: one immutable struct, of a type that goes with the op.
// The struct supplies
//   std::string describe() const;         its text in dumps; equal text means equal attributes,
//                                         unless it has operator== and hash()
//   void verify(const Node& node) const;  refuses a node that is ill-formed or unsafe to run
//   bool has_effects() const;             optional; such nodes are kept, in their order
class Attributes {
 public:
  Attributes() = default;
  template <class T>
    requires(!std::same_as<T, Attributes>) && requires(const T& value) { value.describe(); }
  Attributes(T value) : held_(std::make_shared<Holder<T>>(std::move(value))) {}

  template <class T>
  const T* find() const {
    if (!held_ || typeid(Holder<T>) != held_->type()) return nullptr;
    return &static_cast<const Holder<T>&>(*held_).value;
  }

  template <class T>
  const T& get() const {
    const T* value = find<T>();
    if (value == nullptr) internal_error("an op lacks its attributes");
    return *value;
  }

  explicit operator bool() const { return held_ != nullptr; }
  std::string describe() const { return held_ ? held_->describe() : ""; }
  uint64_t hash() const { return held_ ? held_->hash : 0; }
  bool has_effects() const { return held_ && held_->has_effects(); }
  void verify(const Node& node) const { held_->verify(node); }

  bool operator==(const Attributes& other) const {
    return held_ == other.held_ ||
           (held_ && other.held_ && hash() == other.hash() && held_->equals(other));
  }

 private:
  struct Held {
    virtual ~Held() = default;
    virtual const std::type_info& type() const = 0;
    virtual std::string describe() const = 0;
    virtual void verify(const Node& node) const = 0;
    virtual bool has_effects() const = 0;
    virtual bool equals(const Attributes& other) const = 0;
    uint64_t hash = 0;
  };

  template <class T>
  struct Holder final : Held {
    static constexpr bool kComparable = requires(const T& value) { value.hash(); };

    explicit Holder(T held) : value(std::move(held)) {
      if constexpr (kComparable) {
        hash = value.hash();
      } else {
        hash = std::hash<std::string>()(value.describe());
      }
    }
    const std::type_info& type() const override { return typeid(Holder); }
    std::string describe() const override { return value.describe(); }
    void verify(const Node& node) const override { value.verify(node); }
    bool has_effects() const override {
      if constexpr (requires { value.has_effects(); }) return value.has_effects();
      return false;
    }
    bool equals(const Attributes& other) const override {
      const T* theirs = other.find<T>();
      if (theirs == nullptr) return false;
      if constexpr (kComparable) return value == *theirs;
      return value.describe() == theirs->describe();
    }

    T value;
  };

  std::shared_ptr<const Held> held_;
};

}  // namespace nybble::ir
