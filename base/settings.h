// The user's settings: the environment, then /etc/vapi.conf.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace base {

inline constexpr char kSettingsFile[] = "/etc/vapi.conf";

// The value of a setting, without surrounding blanks. An empty value counts as unset.
// The file holds NAME=value lines as a shell would take them; a bad line is reported and skipped.
std::optional<std::string> setting(const char* name, const char* file = kSettingsFile);

std::string_view trim(std::string_view text);
bool equals_ignoring_case(std::string_view a, std::string_view b);

}  // namespace base
