#include "base/settings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "base/log.h"
#include "base/thread.h"

namespace base {
namespace {

constexpr std::array<std::string_view, 7> kNames = {
    "VAPI_DEVICE", "VAPI_GID_INDEX", "VAPI_SUBNET",         "VAPI_LID_MAP",
    "VAPI_LOG",    "SOFTHCA_MODEL",  "SOFTHCA_SHARED_PAGES"};

std::string_view without_prefix(std::string_view text, std::string_view prefix) {
  return text.starts_with(prefix) ? text.substr(prefix.size()) : text;
}

// What stands between quotes, or else before a comment.
std::string_view value_of(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\'')) {
    return trim(text.substr(1, text.find(text.front(), 1) - 1));
  }
  if (text.starts_with('#')) return {};
  return trim(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

std::string from_file(std::string_view wanted, const char* path) {
  const CancellationDeferred deferred;
  std::ifstream file(path);
  if (!file && errno != ENOENT) log_error("cannot read the settings in %s: %m", path);

  std::string value;
  std::string text;
  for (int number = 1; std::getline(file, text); ++number) {
    const std::string_view line = trim(without_prefix(text, "\xEF\xBB\xBF"));
    if (line.find('\r') != std::string_view::npos) {
      log_error("%s:%d is ignored: its lines end in a bare CR; use LF or CRLF", path, number);
      continue;
    }
    if (line.empty() || line.starts_with('#')) continue;
    const size_t equals = line.find('=');
    const std::string_view name = trim(without_prefix(line.substr(0, equals), "export "));
    const auto is_named = [&](std::string_view known) { return equals_ignoring_case(name, known); };
    if (equals == std::string_view::npos || std::ranges::none_of(kNames, is_named)) {
      log_error("%s:%d is ignored: it is not NAME=value, in UTF-8, with a name from vapi(7)", path,
                number);
    } else if (is_named(wanted)) {
      value = value_of(trim(line.substr(equals + 1)));
    }
  }
  return value;
}

}  // namespace

std::optional<std::string> setting(const char* name, const char* file) {
  const char* const in_environment = secure_getenv(name);
  std::string value(trim(in_environment != nullptr ? in_environment : ""));
  if (value.empty()) value = from_file(name, file);
  if (value.empty()) return std::nullopt;
  return value;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace base
