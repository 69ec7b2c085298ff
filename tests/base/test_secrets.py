import pytest

from nbfileops.base.secrets import redact


@pytest.mark.parametrize("name", ["sig", "Signature", "X-Amz-Signature", "X-Goog-Signature"])
def test_the_signature_of_each_clouds_signed_url_is_blanked(name):
    assert redact(f"https://host/f?{name}=a%2Fb&n=1") == f"https://host/f?{name}=***&n=1"
