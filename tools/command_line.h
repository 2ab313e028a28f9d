// What the tools share: options, --help, --version, and failing with a reason.
#pragma once

#include <absl/strings/str_format.h>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace tools {

template <typename... Arguments>
[[noreturn]] void fail(const absl::FormatSpec<Arguments...>& format,
                       const Arguments&... arguments) {
  throw std::runtime_error(absl::StrFormat(format, arguments...));
}

// The body of main(). A failure is printed after the tool's name, and gives the status 1.
int run(const std::function<int()>& body);

class CommandLine {
 public:
  // `operands` ends the usage line.
  CommandLine(std::string operands, std::string summary);

  // A `letter` of 0 leaves only the long form. What `value` holds is the default, unless it is
  // out of range, and then `help` should say what the default is.
  void add_number(char letter, const char* name, const std::string& help, int& value, int least,
                  int most);
  void add_text(char letter, const char* name, const char* placeholder, const std::string& help,
                std::string& value);
  void add_switch(char letter, const char* name, const std::string& help, bool& value);

  // Options end at the first operand, which starts another command.
  void stop_at_first_operand() { stops_at_operand_ = true; }

  // Returns the operands, of which there may be `most`. Exits after --help or --version.
  std::vector<char*> parse(int argc, char** argv, std::size_t most) const;

 private:
  struct Option {
    char letter;
    const char* name;
    const char* placeholder;  // Null if it takes no value.
    std::string help;
    std::function<void(const char* value)> take;
  };

  void print_help() const;

  std::string operands_;
  std::string summary_;
  std::vector<Option> options_;
  bool stops_at_operand_ = false;
};

}  // namespace tools
