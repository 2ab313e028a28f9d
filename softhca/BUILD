load("//bazel:defs.bzl", "vapi_library")

vapi_library(
    name = "softhca",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["softhca.h"],
    ),
    hdrs = ["softhca.h"],
    visibility = [
        "//bench:__pkg__",
        "//softhca:__subpackages__",
        "//verbs_backend/port:__pkg__",
    ],
    deps = ["//base"],
)
