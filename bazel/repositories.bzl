"""External repositories, all made from what the system's packages provide."""

_PKG_CONFIG_MODULES = ["benchmark", "gmock", "gmock_main", "gtest", "gtest_main", "libibverbs"]

def _pkg_config(ctx, *arguments):
    result = ctx.execute(["pkg-config"] + list(arguments))
    if result.return_code:
        fail("pkg-config {}: {}".format(" ".join(arguments), result.stderr))
    return result.stdout

def _linkopts(ctx, module):
    flags = [flag for flag in _pkg_config(ctx, "--libs", module).strip().split(" ") if flag]

    # Abseil's sonames change with each release, so the shipped tools carry what they use of it.
    flags = ["-l:lib{}.a".format(flag[2:]) if flag.startswith("-labsl_") else flag for flag in flags]
    return ["-Wl,--as-needed", "-Wl,--start-group"] + flags + ["-Wl,--end-group"]

def _system_libraries_impl(ctx):
    installed = [line.split(" ")[0] for line in _pkg_config(ctx, "--list-all").splitlines()]
    rules = ['package(default_visibility = ["//visibility:public"])']
    for module in sorted(installed):
        if module in _PKG_CONFIG_MODULES or module.startswith("absl_"):
            rules.append("cc_library(name = {}, linkopts = {})".format(repr(module), _linkopts(ctx, module)))
    ctx.file("BUILD", "\n".join(rules) + "\n")

_system_libraries = repository_rule(_system_libraries_impl, configure = True)

def system_libraries():
    """Defines `@system//:MODULE` for libibverbs, Abseil, GoogleTest and Google Benchmark.

    MODULE is the pkg-config name. After installing one, run `bazel sync --configure`.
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
