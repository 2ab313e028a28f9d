/* GNU ld script. An archive cannot name the libraries that it needs, so this stands in for it.
   They go by soname, so that linking takes no development package. */
INPUT(libvapi_core.a AS_NEEDED(-l:libibverbs.so.1 -l:libstdc++.so.6 -lm))
