//! Black-box tests of the belfry binary.
