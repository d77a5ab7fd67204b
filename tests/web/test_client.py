import datetime
import email.utils
import gzip
import ipaddress
import itertools
import ssl
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from picmill.core.reasons import Reason, Unusable
from picmill.recipe.crawl import Crawl
from picmill.web.addresses import Allowed
from picmill.web.client import Client, host_of
from picmill.web.urls import key_of
from tests import servers
from tests.servers import Site, in_turn, picture, redirect, served, status

PICTURE = picture(0)


def client(**settings):
    return Client(Crawl(**{"delay": 0} | settings), ["127.0.0.1"])


def failure(call, *args, **options):
    with pytest.raises(Unusable) as caught:
        call(*args, **options)
    return caught.value


def gaps(site):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(site.log)]


def test_names_itself_sends_the_referer_and_keeps_the_connection():
    with Site({"/robots.txt": "", "/写真 1.jpg": PICTURE}) as site:
        fetcher = client(contact="me@example.org")
        for _ in range(3):
            assert fetcher.get(site.url("/写真 1.jpg"), site.url("/頁\r\nX-Added: 1#top")).body == PICTURE
    headers = site.log[-1].headers
    assert headers["User-Agent"].startswith("picmill/") and "me@example.org" in headers["User-Agent"]
    assert headers["Referer"] == site.url("/%E9%A0%81%0D%0AX-Added:%201")
    assert site.count("/robots.txt") == 1 and len({seen.port for seen in site.log}) == 1


@pytest.mark.parametrize("route", [servers.dripping_body, servers.dripping_headers, servers.silent])
def test_a_slow_reply_meets_the_total_deadline(route):
    with Site({"/a": route}) as site:
        error = failure(client(deadline=0.4, retries=0).get, site.url("/a"))
    assert (error.reason, error.passing) == (Reason.TIMEOUT, True)


@pytest.mark.parametrize("route", [servers.endless, servers.bomb(20_000_000), bytes(1_000_001)], ids=range(3))
def test_a_large_reply_meets_the_byte_cap(route):
    with Site({"/a": route}) as site:
        error = failure(client().get, site.url("/a"), max_bytes=1_000_000)
    assert (error.reason, error.passing, site.count("/a")) == (Reason.TOO_LARGE, False, 1)


def test_a_compressed_reply_is_unpacked():
    with Site({"/a": served(gzip.compress(PICTURE), {"Content-Encoding": "gzip"})}) as site:
        assert client().get(site.url("/a")).body == PICTURE


@pytest.mark.parametrize("code", [429, 503])
def test_retry_after_is_waited_out(code):
    def later(request):
        return status(code, {"Retry-After": 1 if code == 429 else email.utils.formatdate(time.time() + 2, usegmt=True)})

    with Site({"/a": in_turn(later, PICTURE)}) as site:
        assert client().get(site.url("/a")).body == PICTURE
    assert gaps(site)[-1] >= 0.9


def test_a_host_that_asks_for_a_day_is_left_for_a_later_run():
    with Site({"/a": status(429, {"Retry-After": 86400}), "/b": PICTURE}) as site:
        fetcher = client()
        assert all(failure(fetcher.get, site.url(path)).passing for path in ("/a", "/b"))
    assert [seen.path for seen in site.log] == ["/robots.txt", "/a"]


@pytest.mark.parametrize(("code", "reason"), [(404, "missing"), (410, "missing"), (403, "http_error")])
def test_a_lasting_error_is_not_retried(code, reason):
    with Site({"/a": status(code)}) as site:
        error = failure(client().get, site.url("/a"))
    assert (error.reason, error.passing, site.count("/a")) == (reason, False, 1)


def test_robots_rules_hold_for_links_and_redirects():
    rules = "\ufeffUser-agent: picmill\nDisallow: /no/\nCrawl-delay: 0.2\n\nUser-agent: *\nDisallow: /\n"
    with Site({"/robots.txt": rules, "/a": PICTURE, "/to": redirect("/no/b")}) as site:
        fetcher = client()
        assert fetcher.get(site.url("/a")).body == PICTURE
        for path in ("/no/a", "/to", "/x/../no/a", "/%6Eo/a"):
            assert failure(fetcher.get, site.url(path)).reason is Reason.ROBOTS
    assert [seen.path for seen in site.log] == ["/robots.txt", "/a", "/to"]
    assert min(gaps(site)) >= 0.2


def test_a_failing_robots_file_allows_nothing_for_now():
    with Site({"/robots.txt": status(500), "/a": PICTURE}) as site:
        fetcher = client(retries=1)
        assert all(failure(fetcher.get, site.url("/a")).passing for _ in range(3))
    assert [seen.path for seen in site.log] == ["/robots.txt"] * 2


def test_an_exemption_from_robots_does_not_travel_to_another_host():
    barred = {"/robots.txt": "User-agent: *\nDisallow: /", "/a": PICTURE}
    with Site(barred) as other, Site(barred | {"/away": redirect(other.url("/a"))}) as site:
        assert client().get(site.url("/a"), robots=False).body == PICTURE
        assert failure(client().get, site.url("/away"), robots=False).reason is Reason.ROBOTS


def test_redirects_are_followed_until_they_loop():
    routes = {"/1": redirect("2", 301), "/2": redirect("/é".encode().decode("latin-1"), 308), "/é": PICTURE}
    routes |= {"/loop": redirect("/loop"), "/ftp": redirect("ftp://127.0.0.1/a"), "/odd": redirect("http://[")}
    with Site(routes) as site:
        reply = client().get(site.url("/1"))
        assert (reply.body, reply.url) == (PICTURE, site.url("/%C3%A9"))
        reasons = [failure(client().get, site.url(path)).reason for path in ("/loop", "/ftp", "/odd")]
    assert reasons == [Reason.REDIRECT_LOOP, Reason.BAD_URL, Reason.BAD_URL]


def test_a_private_host_gets_no_request_until_it_is_allowed():
    with Site({"/a": PICTURE}, "127.0.0.2") as private, Site({"/to": redirect(private.url("/a"))}) as site:
        for url in (private.url("/a"), site.url("/to")):
            error = failure(client().get, url)
            assert (error.reason, error.passing) == (Reason.PRIVATE_ADDRESS, True)
        assert private.log == []
        for allowed in ("127.0.0.2", private.host, "127.0.0.0/24"):
            assert client(allow_hosts=[allowed]).get(site.url("/to")).body == PICTURE


def test_a_name_is_judged_by_the_address_that_it_resolves_to():
    with Site({"/a": PICTURE}) as site:
        url = site.url("/a").replace("127.0.0.1", "localhost")
        assert failure(Client(Crawl(delay=0), []).get, url).reason is Reason.PRIVATE_ADDRESS
    assert site.log == []


def test_which_addresses_are_private():
    private = ["10.1.2.3", "192.168.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fe80::1"]
    private += ["fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1", "fec0::1"]
    assert [address for address in private if Allowed([]).permits("name", 80, address)] == []
    assert all(Allowed([]).permits("name", 80, address) for address in ("93.184.216.34", "2606:2800:220:1::1"))
    assert not Allowed(["nas:8080"]).permits("nas", 22, "10.0.0.1")


def test_a_new_client_can_wait_before_its_first_request():
    with Site({"/a": PICTURE}) as site:
        made = time.monotonic()
        Client(Crawl(delay=0.2), ["127.0.0.1"], wait_first=True).get(site.url("/a"))
    assert site.log[0].at - made >= 0.2


def test_https_checks_the_certificate_and_keeps_the_deadline(tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    day = datetime.timedelta(days=1)
    now = datetime.datetime.now(datetime.UTC)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "site.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem")
    with Site({"/a": PICTURE, "/slow": servers.dripping_body}, tls=tls) as site:
        assert "certificate" in failure(client(retries=0).get, site.url("/a")).detail
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "site.pem"))
        fetcher = client(deadline=1, retries=0)
        assert fetcher.get(site.url("/a")).body == PICTURE
        assert failure(fetcher.get, site.url("/slow")).reason is Reason.TIMEOUT
        # The certificate is held to the URL's name, not to the address that is connected to.
        assert "certificate" in failure(fetcher.get, site.url("/a").replace("127.0.0.1", "localhost")).detail


def test_hosts_and_keys():
    assert host_of("https://Example.ORG.:443/a") == host_of("http://example.org/b") == "example.org"
    assert host_of("http://例え.jp:81/") == "xn--r8jz45g.jp:81"
    assert {host_of(url) for url in ("file:///a", "http://", "http://a:b/", "http://me@a/", "a.jpg")} == {""}
    assert key_of("http://a/b?v=12&id=3#top", r"\bv=\d+") == "http://a/b?id=3"
    assert key_of("http://a/b?id=3", None) == "http://a/b?id=3"
