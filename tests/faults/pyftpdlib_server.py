"""`python -m pyftpdlib`, without two ways in which one broken TLS connection harms the others."""

# ruff: noqa: SLF001

from cryptography.hazmat.bindings.openssl.binding import Binding
from OpenSSL import SSL
from pyftpdlib.__main__ import main
from pyftpdlib.handlers.ftps.ssl import SSLConnectionMixin


class Connection(SSL.Connection):
    def _raise_ssl_error(self, ssl, result):
        try:
            super()._raise_ssl_error(ssl, result)
        finally:  # An error that is left in the thread's queue fails another connection's read.
            Binding.lib.ERR_clear_error()


def shut_down(self, original=SSLConnectionMixin._do_ssl_shutdown):
    original(self)
    if self._ssl_closing and not self._ssl_want_write:  # It would try for ever, at full speed.
        self._error = True
        super(SSLConnectionMixin, self).close()


SSL.Connection, SSLConnectionMixin._do_ssl_shutdown = Connection, shut_down
main()
