"""The guard's decisions on the hosts that a `strict` sandbox wants to reach. Each is a call, held like any other."""

SOURCE = "network"  # Of such a call, in the record.
RULE_PREFIX = "host:"  # Each host has a rule of its own, so that an exception opens no other host.
