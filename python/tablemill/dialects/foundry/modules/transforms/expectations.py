"""What a `Check` can expect."""

from tablemill.dialects.foundry import expectations as _own
from tablemill.dialects.foundry.expectations import Expectation, false, negate, primary_key, true

all = _own.all_of
any = _own.any_of
col = _own.Column
count = _own.Groups().count
dataset_ref = _own.Dataset
group_by = _own.Groups
schema = _own.Schema
when = _own.When
