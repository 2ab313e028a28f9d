load("//bazel:defs.bzl", "vapi_command_test", "vapi_library", "vapi_shared_library", "vapi_test")

vapi_library(
    name = "preload",
    srcs = ["preload.cc"],
    deps = ["//softhca"],
    alwayslink = True,
)

vapi_shared_library(
    name = "libsofthca_preload.so",
    version_script = "exports.lds",
    visibility = ["//:__subpackages__"],
    deps = [":preload"],
)

vapi_test(
    name = "preload_test",
    srcs = ["preload_test.cc"],
    deps = [":preload"],
)

[vapi_command_test(
    name = name,
    args = ["$(rootpath :libsofthca_preload.so)"],
    command = name + ".sh",
    data = [":libsofthca_preload.so"],
    tags = ["no-sanitizer"],
) for name in [
    "exports_test",
    "pyverbs_test",
]]
