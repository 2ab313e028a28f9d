load("//bazel:defs.bzl", "vapi_library")

vapi_library(
    name = "port",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tools:__pkg__",
        "//verbs_backend:__pkg__",
    ],
    deps = [
        "//base",
        "//softhca",
        "@system//:libibverbs",
    ],
)
