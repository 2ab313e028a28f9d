package(default_visibility = ["//visibility:public"])

# What another workspace depends on.
alias(
    name = "vapi",
    actual = "//packaging:vapi",
)

filegroup(
    name = "documentation",
    srcs = [
        "CHANGELOG.md",
        "LICENSE",
        "README.md",
    ],
)
