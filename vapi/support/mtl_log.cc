// mtl_log, through which old programs write their own diagnostics, and its settings.
#include <mtl_common.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <map>
#include <mutex>
#include <new>
#include <sstream>
#include <string>
#include <string_view>

#include "base/raw_enum.h"

namespace vapi {
namespace {

constexpr std::array<const char*, MAX_MTL_LOG_TYPES> kTypeWords{"trace", "debug", "error"};
constexpr char kEveryLayer[] = "";

// Which messages are written, and where.
class LogSettings {
 public:
  LogSettings() = default;
  LogSettings(const LogSettings&) = delete;
  LogSettings& operator=(const LogSettings&) = delete;
  ~LogSettings() { use_stream(stderr); }

  // Words that name no layer apply to `layer`.
  void apply(const char* words, const char* layer) {
    std::istringstream text(words);
    for (std::string word; text >> word;) {
      if (apply_word(word, layer)) continue;
      std::fprintf(stderr,
                   "mtl_log: ignoring \"%s\": expected error:, debug: or trace: and severities "
                   "such as 1234, with LAYER_ in front for one layer, or file:PATH\n",
                   word.c_str());
    }
  }

  bool enabled(std::string_view layer, unsigned type, char severity) const {
    if (type >= severities_.size()) return false;
    const auto& by_layer = severities_[type];
    auto found = by_layer.find(layer);
    if (found == by_layer.end()) found = by_layer.find(kEveryLayer);
    if (found == by_layer.end()) return false;
    return found->second.empty() || found->second.find(severity) != std::string::npos;
  }

  std::FILE* stream() const { return stream_; }

 private:
  bool apply_word(const std::string& word, const char* layer) {
    const std::size_t colon = word.find(':');
    if (colon == std::string::npos) return false;
    const std::string key = word.substr(0, colon);
    const std::string value = word.substr(colon + 1);
    if (strcasecmp(key.c_str(), "file") == 0) {
      open_file(value.c_str());
      return true;
    }
    const std::size_t type_at = key.rfind('_') + 1;  // 0 if no layer is named
    const auto type = std::ranges::find_if(
        kTypeWords, [&](const char* name) { return strcasecmp(&key[type_at], name) == 0; });
    if (type == kTypeWords.end()) return false;
    severities_[type - kTypeWords.begin()][type_at > 0 ? key.substr(0, type_at - 1) : layer] =
        value;
    return true;
  }

  void open_file(const char* path) {
    if (std::FILE* file = std::fopen(path, "ae")) {
      use_stream(file);
    } else {
      std::fprintf(stderr, "mtl_log: cannot write to \"%s\": %m\n", path);
    }
  }

  void use_stream(std::FILE* stream) {
    if (stream_ != stderr) std::fclose(stream_);
    stream_ = stream;
  }

  // For each type and layer, the severities that are written. An empty list means all.
  std::array<std::map<std::string, std::string, std::less<>>, MAX_MTL_LOG_TYPES> severities_;
  std::FILE* stream_ = stderr;
};

constinit std::mutex settings_mutex;
constinit LogSettings* settings = nullptr;  // Outlives exit, since other threads may be logging.

// Runs `use` on the settings, which start from MTL_LOG. The caller's errno survives.
template <typename Use>
void with_settings(Use use) {
  const int callers_errno = errno;
  try {
    const std::lock_guard lock(settings_mutex);
    if (settings == nullptr) {
      settings = new LogSettings;
      if (const char* words = secure_getenv("MTL_LOG")) settings->apply(words, kEveryLayer);
    }
    errno = callers_errno;
    use(*settings);
  } catch (const std::bad_alloc&) {
    std::fputs("mtl_log: out of memory\n", stderr);
  }
  errno = callers_errno;
}

}  // namespace
}  // namespace vapi

void mtl_log(const char* layer, mtl_log_types log_type, char sev, const char* fmt, ...) {
  if (layer == nullptr || fmt == nullptr) return;
  std::va_list arguments;
  va_start(arguments, fmt);
  vapi::with_settings([&](const vapi::LogSettings& settings) {
    if (!settings.enabled(layer, base::raw(log_type), sev)) return;
    std::fprintf(settings.stream(), "%s(%c): ", layer, sev);
    std::vfprintf(settings.stream(), fmt, arguments);
    std::fflush(settings.stream());
  });
  va_end(arguments);
}

void mtl_log_set(char* layer, char* info) {
  if (info == nullptr) return;
  vapi::with_settings([&](vapi::LogSettings& settings) {
    settings.apply(info, layer == nullptr ? vapi::kEveryLayer : layer);
  });
}

void mtl_common_cleanup() {
  const std::lock_guard lock(vapi::settings_mutex);
  delete vapi::settings;
  vapi::settings = nullptr;
}
