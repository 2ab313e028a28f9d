workspace(name = "vapi_compat")

load("//bazel:repositories.bzl", "offline_tools", "system_libraries")

offline_tools()

system_libraries()
