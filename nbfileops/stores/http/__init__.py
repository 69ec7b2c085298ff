"""HTTP/1.1 for the object stores: llhttp's parser on asyncio's sockets and TLS.

A general client costs as much CPU for a request as all else that copying a small file takes. This
one never redirects, decodes a body, keeps a cookie or rewrites a path.
"""
