load("//bazel:defs.bzl", "vapi_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "headers",
    srcs = glob(["**/*.h"]),
)

vapi_library(
    name = "include",
    hdrs = [":headers"],
    includes = ["."],
)
