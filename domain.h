/* Generated from the metric table in internal/metrics by `make generate`. Do not edit. */
#define IB 91
