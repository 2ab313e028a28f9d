load("@rules_cc//cc:defs.bzl", "cc_library")
load(":version.bzl", "VERSION")

package(default_visibility = ["//visibility:public"])

config_setting(
    name = "sanitized",
    define_values = {"sanitizer": "on"},
)

cc_library(
    name = "version",
    defines = ['VAPI_COMPAT_VERSION=\\"{}\\"'.format(VERSION)],
)
