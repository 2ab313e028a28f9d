load("//bazel:defs.bzl", "vapi_library")

vapi_library(
    name = "port",
    hdrs = glob(["*.h"]),
    visibility = [
        "//tools:__pkg__",
        "//verbs_backend:__pkg__",
    ],
)
