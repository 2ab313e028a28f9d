load("//bazel:defs.bzl", "vapi_library")

vapi_library(
    name = "verbs_backend",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
        "//vapi:__pkg__",
    ],
    deps = [
        "//base",
        "//verbs_backend/port",
        "@system//:libibverbs",
    ],
)
