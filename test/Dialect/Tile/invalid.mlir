// RUN: ssm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected a power of two above 1 as the size of "i"}}
#layout = #tile.layout<[i = 3]>

// -----

// expected-error @below {{expected distinct axes, sorted by name}}
#layout = #tile.layout<[j = 2, i = 2]>

// -----

// expected-error @below {{expected axes of at most 63 bits in all}}
#layout = #tile.layout<[i = 4294967296, j = 4294967296]>

// -----

// expected-error @below {{expected a position along an axis}}
#layout = #tile.layout<[i = 2], [j 1]>
