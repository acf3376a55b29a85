/* weir: tensors, and copies between CPU and GPU that need no manual synchronization. */
#ifndef WEIR_WEIR_H
#define WEIR_WEIR_H

#include <weir/builtins.h>
#include <weir/context.h>
#include <weir/copy.h>
#include <weir/dlpack.h>
#include <weir/event.h>
#include <weir/graph.h>
#include <weir/memory.h>
#include <weir/op.h>
#include <weir/tensor.h>
#include <weir/threads.h>

#endif
