workspace(name = "vapi_compat")

load("//bazel:repositories.bzl", "offline_tools", "system_libraries")
load("//bazel:upstream.bzl", "upstream_sources")

offline_tools()

system_libraries()

upstream_sources()
