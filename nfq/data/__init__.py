"""Logs of transitions, read and written. The table library is imported on first use."""

from nfq.data.log import Log, describe
from nfq.data.read import read_log
from nfq.data.write import check_writable, write_log

__all__ = ["Log", "check_writable", "describe", "read_log", "write_log"]
