/* Generated from the metric table in internal/agent by `make generate`. Do not edit. */
#define IB 91
