#include "tools/command_line.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <getopt.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace tools {

int run(const std::function<int()>& body) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return body();
  } catch (const std::exception& failure) {
    absl::FPrintF(stderr, "%s: %s\n", program_invocation_short_name, failure.what());
    return EXIT_FAILURE;
  }
}

CommandLine::CommandLine(std::string operands, std::string summary)
    : operands_(std::move(operands)), summary_(std::move(summary)) {}

void CommandLine::add_number(char letter, const char* name, const std::string& help, int& value,
                             int least, int most) {
  const bool has_default = value >= least && value <= most;
  options_.push_back(
      {letter, name, "N", has_default ? absl::StrCat(help, " (default ", value, ")") : help,
       [=, &value](const char* text) {
         const bool is_number = absl::StartsWithIgnoreCase(text, "0x")
                                    ? absl::SimpleHexAtoi(text, &value)
                                    : absl::SimpleAtoi(text, &value);
         if (is_number && value >= least && value <= most) return;
         fail("--%s takes a number from %d to %d, not \"%s\"", name, least, most, text);
       }});
}

void CommandLine::add_text(char letter, const char* name, const char* placeholder,
                           const std::string& help, std::string& value) {
  options_.push_back({letter, name, placeholder, help, [&](const char* text) { value = text; }});
}

void CommandLine::add_switch(char letter, const char* name, const std::string& help, bool& value) {
  options_.push_back({letter, name, nullptr, help, [&](const char* /*none*/) { value = true; }});
}

std::vector<char*> CommandLine::parse(int argc, char** argv, std::size_t most) const {
  enum : int { kHelp = 256, kVersion, kFirstUnlettered };
  std::string letters = stops_at_operand_ ? "+" : "";
  std::vector<option> table;
  for (const Option& entry : options_) {
    const bool takes_value = entry.placeholder != nullptr;
    if (entry.letter != 0)
      absl::StrAppendFormat(&letters, "%c%s", entry.letter, takes_value ? ":" : "");
    table.push_back({entry.name, takes_value ? required_argument : no_argument, nullptr,
                     entry.letter != 0 ? entry.letter : kFirstUnlettered + int(table.size())});
  }
  table.push_back({"help", no_argument, nullptr, kHelp});
  table.push_back({"version", no_argument, nullptr, kVersion});
  table.push_back({});

  for (int found;
       (found = getopt_long(argc, argv, letters.c_str(), table.data(), nullptr)) != -1;) {
    if (found == '?') fail("see --help");
    if (found == kHelp) print_help();
    if (found == kVersion) {
      absl::PrintF("%s (vapi-compat) %s\n", program_invocation_short_name, VAPI_COMPAT_VERSION);
    }
    if (found == kHelp || found == kVersion) std::exit(EXIT_SUCCESS);
    options_[std::ranges::find(table, found, &option::val) - table.begin()].take(optarg);
  }
  std::vector<char*> operands(argv + optind, argv + argc);
  if (operands.size() > most) fail("\"%s\" is one argument too many; see --help", operands[most]);
  return operands;
}

void CommandLine::print_help() const {
  absl::PrintF("Usage: %s [OPTION...]%s%s\n%s\n\nOptions:\n", program_invocation_short_name,
               operands_.empty() ? "" : " ", operands_, summary_);
  const auto print = [](char letter, const std::string& name, const std::string& help) {
    absl::PrintF("  %3s --%-16s  %s\n", letter != 0 ? std::string{'-', letter, ','} : "", name,
                 help);
  };
  for (const Option& entry : options_) {
    print(entry.letter,
          entry.placeholder != nullptr ? absl::StrCat(entry.name, "=", entry.placeholder)
                                       : entry.name,
          entry.help);
  }
  print(0, "help", "print this text");
  print(0, "version", "print the version");
}

}  // namespace tools
