"""Privacy for the parties: what they do to their updates, and aggregation of encrypted ones."""

from fedqv.privacy.encrypted import secure
from fedqv.privacy.protection import protect
from fedqv.privacy.settings import PrivacySettings

__all__ = ["PrivacySettings", "protect", "secure"]
