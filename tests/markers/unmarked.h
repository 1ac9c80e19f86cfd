// Included first, this takes the markers out of a source.
#define CUSTACK_H
#define CUSTACK_MAX_DEPTH(depth)
#define CUSTACK_MAX_ALLOCA(bytes)
#define CUSTACK_ALLOW(finding)
