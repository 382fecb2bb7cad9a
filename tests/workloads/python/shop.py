"""A Django site in one file: middleware, a route, a query and a template."""

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.template import engines
from django.urls import path

PAGE = "<ul>{% for number, price in rows %}<li>{{ number }}: {{ price|floatformat:2 }}</li>{% endfor %}</ul>"
QUERY = "WITH RECURSIVE n(i) AS (SELECT %s UNION ALL SELECT i + 1 FROM n LIMIT 20) SELECT i, i * 1.5 FROM n"


def list_orders(request, first):
    with connection.cursor() as cursor:
        rows = cursor.execute(QUERY, [first]).fetchall()
    return HttpResponse(engines["django"].from_string(PAGE).render({"rows": rows}))


settings.configure(
    ROOT_URLCONF=__name__, SECRET_KEY="for tests", ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    MIDDLEWARE=["django.middleware.security.SecurityMiddleware", "django.middleware.common.CommonMiddleware",
                "django.middleware.csrf.CsrfViewMiddleware"],
)
urlpatterns = [path("orders/<int:first>", list_orders)]
application = get_wsgi_application()
print("shop is loaded", flush=True)
