load("//bazel:defs.bzl", "vapi_library", "vapi_test")

TEST_SOURCES = [
    "fake_host.cc",
    "fake_host.h",
    "port_test.cc",
]

vapi_library(
    name = "port",
    srcs = glob(
        ["*.cc"],
        exclude = TEST_SOURCES,
    ),
    hdrs = glob(
        ["*.h"],
        exclude = TEST_SOURCES,
    ),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__pkg__",
        "//verbs_backend:__pkg__",
    ],
    deps = [
        "//base",
        "//softhca",
        "@system//:libibverbs",
    ],
)

vapi_test(
    name = "port_test",
    srcs = TEST_SOURCES,
    deps = [":port"],
)
