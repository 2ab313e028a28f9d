// libmpga: the one symbol that configure scripts look for.
#include <mpga.h>

#include <cstdio>

call_result_t MPGA_print_pkt(u_int8_t* /*packet_buf_p*/) {
  std::fputs("vapi: MPGA_print_pkt is not supported; capture packets with ibdump or tcpdump\n",
             stderr);
  return MT_ENOSYS;
}
