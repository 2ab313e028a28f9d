load("//bazel:defs.bzl", "vapi_command_test")
load("//bazel:version.bzl", "VERSION")

# readme_test and bazel_dependant_test start Bazel themselves, so .ci/run runs them.
[vapi_command_test(
    name = scenario + "_test",
    args = [scenario],
    command = "package_test.sh",
    data = [
        "//docs:example.c",
        "//netpipe_module:run_pair",
        "//packaging:deb",
        "//packaging:tarball",
        "@netpipe//:sources",
    ],
    env = {
        "VAPI_DEVICE": "softhca0",
        "VERSION": VERSION,
    },
    tags = ["no-sanitizer"],
) for scenario in [
    "cmake_package",
    "deb",
    "exports",
    "manual",
    "pkg_config",
    "static_libraries",
    "tarball",
]]
