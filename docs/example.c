/* The smallest VAPI program: it opens the first HCA and prints its LID. */
#include <stdio.h>
#include <vapi.h>
#include <vapi_common.h>

int main(void) {
  VAPI_hca_hndl_t hca;
  VAPI_hca_port_t port;
  VAPI_ret_t result = EVAPI_get_hca_hndl("InfiniHost0", &hca);
  if (result == VAPI_OK) {
    result = VAPI_query_hca_port_prop(hca, 1, &port);
    EVAPI_release_hca_hndl(hca);
  }
  if (result != VAPI_OK) {
    fprintf(stderr, "InfiniHost0: %s\n", VAPI_strerror(result));
    return 1;
  }
  printf("InfiniHost0 port 1 has LID %d\n", port.lid);
  return 0;
}
