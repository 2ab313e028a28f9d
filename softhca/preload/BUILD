load("//bazel:defs.bzl", "vapi_library", "vapi_shared_library")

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
