load("//bazel:defs.bzl", "vapi_library", "vapi_test")

vapi_library(
    name = "base",
    srcs = [
        "biased_lock.cc",
        "log.cc",
        "settings.cc",
    ],
    hdrs = glob(["*.h"]),
    visibility = ["//:__subpackages__"],
)

vapi_test(
    name = "base_test",
    srcs = ["base_test.cc"],
    deps = [":base"],
)
