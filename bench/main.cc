// Runs the benchmarks that are linked in, and prints a line for each: name, value, unit.
//
// The value is the time of an iteration, unless the benchmark sets a counter, whose name is then
// the unit.
#include <benchmark/benchmark.h>

#include <cstdio>

namespace {

class SampleReporter final : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const std::string& arguments = run.run_name.args;
      const std::string name =
          run.run_name.function_name + (arguments.empty() ? "" : "/") + arguments;
      if (run.counters.empty())
        std::printf("%s\t%g\tns\n", name.c_str(), run.GetAdjustedRealTime());
      for (const auto& [unit, counter] : run.counters) {
        std::printf("%s\t%g\t%s\n", name.c_str(), counter.value, unit.c_str());
      }
    }
    std::fflush(stdout);  // Before the next fork.
  }
};

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  SampleReporter reporter;
  return benchmark::RunSpecifiedBenchmarks(&reporter) > 0 ? 0 : 1;
}
