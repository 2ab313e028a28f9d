load("//bazel:defs.bzl", "vapi_library", "vapi_test")

vapi_library(
    name = "base",
    srcs = [
        "biased_lock.cc",
        "log.cc",
        "settings.cc",
    ],
    hdrs = glob(
        ["*.h"],
        exclude = ["raw_enum.h"],
    ),
    visibility = ["//:__subpackages__"],
    deps = [":raw_enum"],
)

# Apart, for the small libraries that need nothing else of this folder.
vapi_library(
    name = "raw_enum",
    hdrs = ["raw_enum.h"],
    visibility = ["//:__subpackages__"],
)

vapi_test(
    name = "base_test",
    srcs = ["base_test.cc"],
    deps = [":base"],
)
