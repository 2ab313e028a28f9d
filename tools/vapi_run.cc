// Runs a command with the installed libraries found, and softhca0 shown to stock verbs programs.
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "tools/command_line.h"
#include "verbs_backend/port/survey.h"

namespace tools {
namespace {

constexpr char kPreload[] = "libsofthca_preload.so";

// The variables that we touch are all lists with colons between the items.
void prepend(const char* variable, const std::string& item) {
  const char* const rest = getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? item + ':' + rest : item).c_str(), 1);
}

void preload_from(const std::filesystem::path& libraries) {
  const std::string path = libraries / kPreload;
  if (access(path.c_str(), R_OK) != 0) fail("cannot read %s: %s", path, strerror(errno));
  // The loader splits LD_PRELOAD at spaces too, but finds a bare name through LD_LIBRARY_PATH.
  const std::string item = path.find(' ') == std::string::npos ? path : kPreload;
  // What is preloaded already, an allocator or a sanitizer, may have to stay first.
  const char* const others = getenv("LD_PRELOAD");
  setenv("LD_PRELOAD", (others != nullptr ? others + (':' + item) : item).c_str(), 1);
  // AddressSanitizer refuses to follow any preload, though ours replaces nothing of its own.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

int run_command(int argc, char** argv) {
  CommandLine line(
      "COMMAND [ARGUMENT...]",
      "Runs COMMAND with the VAPI libraries found. Where the embedded device is the one\n"
      "chosen, programs that use libibverbs see it too, as softhca0.");
  line.stop_at_first_operand();
  std::vector<char*> command = line.parse(argc, argv, argc);
  if (command.empty()) fail("name a command to run; see --help");

  const std::filesystem::path libraries =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
  if (libraries.native().find_first_of(":;") != std::string::npos) {
    fail("the loader cannot search %s; install to a path without ':' or ';'", libraries.native());
  }
  prepend("LD_LIBRARY_PATH", libraries);
  if (verbs_backend::only_embedded_is_chosen()) preload_from(libraries);

  command.push_back(nullptr);
  execvp(command.front(), command.data());
  const int error = errno;
  absl::FPrintF(stderr, "vapi-run: cannot run %s: %s\n", command.front(), strerror(error));
  return error == ENOENT ? 127 : 126;  // As a shell.
}

}  // namespace
}  // namespace tools

int main(int argc, char** argv) {
  return tools::run([&] { return tools::run_command(argc, argv); });
}
