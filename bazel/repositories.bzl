"""External repositories, all made from what the system's packages provide."""

# Only tests and benchmarks need these. Bazel would not notice their being installed later, so
# they are declared whether they are there or not.
_OPTIONAL = {
    "benchmark": ["-lbenchmark"],
    "gmock": ["-lgmock", "-lgtest"],
    "gmock_main": ["-lgmock_main", "-lgmock", "-lgtest"],
    "gtest": ["-lgtest"],
}

def _pkg_config(ctx, *arguments):
    result = ctx.execute(["pkg-config"] + list(arguments))
    if result.return_code:
        fail("pkg-config {}: {}".format(" ".join(arguments), result.stderr))
    return result.stdout

def _libraries(ctx, module):
    flags = [flag for flag in _pkg_config(ctx, "--libs", module).strip().split(" ") if flag]

    # Abseil's sonames change with each release, so the shipped tools carry what they use of it.
    return ["-l:lib{}.a".format(flag[2:]) if flag.startswith("-labsl_") else flag for flag in flags]

def _system_libraries_impl(ctx):
    _pkg_config(ctx, "--exists", "--print-errors", "absl_base")
    installed = [line.split(" ")[0] for line in _pkg_config(ctx, "--list-all").splitlines()]
    required = ["libibverbs"] + [module for module in installed if module.startswith("absl_")]
    libraries = dict(_OPTIONAL, **{module: _libraries(ctx, module) for module in required})
    ctx.file("BUILD", "".join([
        'cc_library(name = "{}", linkopts = {}, visibility = ["//visibility:public"])\n'.format(
            module,
            ["-Wl,--as-needed", "-Wl,--start-group"] + flags + ["-Wl,--end-group"],
        )
        for module, flags in sorted(libraries.items())
    ]))

_system_libraries = repository_rule(_system_libraries_impl, configure = True)

def system_libraries():
    """Defines `@system//:MODULE` for libibverbs, Abseil, GoogleTest and Google Benchmark.

    MODULE is the pkg-config name. After upgrading Abseil, run `bazel sync --configure`.
    """
    _system_libraries(name = "system")

def _debian_rules_cc_impl(ctx):
    ctx.execute(["cp", "-RL", "/usr/share/bazel/rules/cc/.", "."])

    # Debian's rules_cc is newer than its Bazel, which lacks this one helper.
    for name in ["cc_flags_supplier", "compiler_flag"]:
        path = "cc/private/rules_impl/{}.bzl".format(name)
        text = ctx.read(path).replace(', "use_cpp_toolchain"', "")
        ctx.file(path, text.replace("use_cpp_toolchain()", '["@bazel_tools//tools/cpp:toolchain_type"]'))

_debian_rules_cc = repository_rule(_debian_rules_cc_impl)

def _files_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_files = repository_rule(_files_impl, attrs = {"files": attr.string_dict()})

def offline_tools():
    """Defines the repositories that Debian's Bazel would otherwise download."""
    _debian_rules_cc(name = "rules_cc")

    # Bazel loads these two for every build and test, though C++ uses neither.
    _files(name = "rules_java", files = {
        "java/BUILD": "",
        "java/defs.bzl": "".join([
            "def java_{0}(**kwargs):\n    native.java_{0}(**kwargs)\n".format(kind)
            for kind in ["binary", "import", "runtime", "toolchain"]
        ]),
    })
    _files(name = "remote_coverage_tools", files = {
        "BUILD": "".join([
            'sh_binary(name = "{}", srcs = ["unused.sh"], visibility = ["//visibility:public"])\n'.format(tool)
            for tool in ["coverage_report_generator", "lcov_merger"]
        ]),
        "unused.sh": "#!/bin/sh\n",
    })
