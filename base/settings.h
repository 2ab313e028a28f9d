// The user's settings: the environment, then /etc/vapi.conf.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace base {

// The value of a setting, without surrounding blanks. An empty value counts as unset.
std::optional<std::string> setting(const char* name);

std::string_view trim(std::string_view text);
bool equals_ignoring_case(std::string_view a, std::string_view b);

}  // namespace base
