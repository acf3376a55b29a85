/* Decides whether one GPU may use another's memory directly. */
#ifndef WEIR_FRAMEWORK_COPY_PEERS_H
#define WEIR_FRAMEWORK_COPY_PEERS_H

#include <weir/place.h>

/* Tells whether kernels on `device` can reach `peer`'s pool, as far as is known. It changes nothing
 * on either GPU. */
weir_status weir_peer_is_reachable(int device, int peer, bool *reachable);

/* Grants that access and tests it, the first time. If either fails, the peer is not `reachable`,
 * now or later. */
weir_status weir_peer_connect(int device, int peer, bool *reachable);

#endif
