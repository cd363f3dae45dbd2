"""Settings for development only."""

DEBUG = True
SECRET_KEY = "development-only"
INSTALLED_APPS = ["survey"]
ROOT_URLCONF = "survey.urls"
MIDDLEWARE = ["django.middleware.csrf.CsrfViewMiddleware"]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
TIME_ZONE = "UTC"

# holdfast uses this database too. PGHOST, PGUSER and PGPASSWORD select the server and the role.
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "survey"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

TEST_RUNNER = "holdfast.testing.django.Runner"
