/* Warns from a thread of its own, and waits for that, each time a test calls its entry point
 * without a host. */
#include <pthread.h>

#include "plait/plugin.h"

static const PlaitPlugin kPlugin = {sizeof(PlaitPlugin), NULL, PLAIT_ABI_VERSION};

static const PlaitHost* host_of(const PlaitHost* given) {
  static const PlaitHost* host;
  if (given != NULL) host = given;
  return host;
}

static void* warn(void* unused) {
  const PlaitHost* host = host_of(NULL);
  if (PLAIT_HAS(PlaitHost, host, warn)) host->warn("100%s");
  return unused;
}

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  pthread_t thread = 0;
  host_of(host);
  if (host == NULL && pthread_create(&thread, NULL, warn, NULL) == 0) pthread_join(thread, NULL);
  return &kPlugin;
}
