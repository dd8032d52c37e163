#pragma once

#include <strings.h>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/version.hpp>
#include <cstdint>
#include <string_view>

#include "runtime/server/http_routes.h"

namespace plait::server {

/// Gathers one request from the bytes of a connection.
class HttpParser final : public boost::beast::http::basic_parser<true> {
 public:
  static constexpr std::uint32_t kLargestHead = 64 << 10;

  explicit HttpParser(std::size_t largest_body) : largest_body_(largest_body) {
    header_limit(kLargestHead);
    body_limit(largest_body);
  }

  /// Takes what it can from the front of `bytes`, and stops after the head. Returns false if it
  /// needs more. Throws a failure for what is not HTTP, or is past a limit.
  bool take(std::string_view& bytes) {
    namespace http = boost::beast::http;
    Code error;
    bytes.remove_prefix(put(boost::asio::buffer(bytes), error));
    if (error == http::error::body_limit) {
      fail(Status::too_large, "the body has over ", largest_body_,
           " bytes (see --max-request-size)");
    }
    if (error == http::error::header_limit ||
        (error == http::error::need_more && bytes.size() > kLargestHead)) {
      fail(Status::too_large, "the headers have over ", kLargestHead, " bytes");
    }
    if (error && error != http::error::need_more) {
      fail(Status::invalid, "the request is not HTTP/1.1: ", error.message());
    }
    return !error;
  }

  HttpRequest request;
  bool expects_continue = false;
  bool takes_chunks = true;

 private:
  using Code = boost::beast::error_code;
  using Text = boost::beast::string_view;
  using Field = boost::beast::http::field;

  static bool is(Text text, Text wanted) {
    return text.size() == wanted.size() &&
           strncasecmp(text.data(), wanted.data(), text.size()) == 0;
  }

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int version,
                       Code&) override {
    takes_chunks = version > 10;
    request.method = method;
    request.target = target;
  }
  void on_field_impl(Field, Text name, Text value, Code&) override {
    if (is(name, "authorization")) request.authorization = value;
    if (is(name, "content-type")) request.content_type = value;
    if (is(name, "content-encoding")) request.content_encoding = value;
    if (is(name, "accept-encoding")) request.accept_encoding = value;
    if (is(name, "origin")) request.origin = value;
    if (is(name, "access-control-request-headers")) request.wanted_headers = value;
    if (is(name, "inference-header-content-length")) request.json_size = value;
    if (is(name, "expect")) expects_continue = is(value, "100-continue");
  }
  std::size_t on_body_impl(Text bytes, Code&) override {
    request.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, Code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_response_impl(int, Text, int, Code&) override {}

#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(Field, Text, Text, Code&) override {}
#endif
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}

  std::size_t largest_body_;
};

}  // namespace plait::server
