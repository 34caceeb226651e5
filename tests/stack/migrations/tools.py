"""The real Django and Alembic. They set up globals, so these run in a process of their own."""

import io
import sys
from pathlib import Path

from tests.cli.check.projects import write

_DJANGO = """
import datetime, uuid
from django.db import migrations as m, models as f
from django.db.models.functions import Now
class Migration(m.Migration):
    dependencies = {before}
    operations = [{code}]
"""
_ALEMBIC = """
import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column as C
from sqlalchemy.dialects import mysql as my, postgresql as pg
revision, down_revision = "r{number}", {before!r}
def upgrade():
    if {only!r} and not op.get_context().dialect.name.startswith({only!r}):
        return
    {code}
"""
_ENVIRONMENT = """
import sqlalchemy as sa
from alembic import context
url = context.config.get_main_option("sqlalchemy.url")
def run(**how):
    context.configure(**how)
    with context.begin_transaction():
        context.run_migrations()
if context.is_offline_mode():
    run(url=url, literal_binds=True)
else:
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        run(connection=connection)
"""


class ByVendor:
    def allow_migrate(self, db, app_label, vendor=None, **hints):
        from django.db import connections

        return vendor in (None, connections[db].vendor)


def set_up(home: Path, databases, django_history, alembic_history):
    import django
    import pymysql
    from django.conf import settings

    files = dict.fromkeys(("sales/__init__.py", "sales/migrations/__init__.py"), "")
    for n, migration in enumerate(django_history, 1):
        before = [("sales", f"{n - 1:04}_step")] * (n > 1)
        files[f"sales/migrations/{n:04}_step.py"] = _DJANGO.format(
            before=before, code=migration.code
        )
    for n, migration in enumerate(alembic_history, 1):
        before = f"r{n - 1}" if n > 1 else None
        files[f"crm/versions/r{n}.py"] = _ALEMBIC.format(
            number=n, before=before, **migration._asdict()
        )
    write(home, files | {"crm/env.py": _ENVIRONMENT})
    sys.path.insert(0, str(home))
    pymysql.install_as_MySQLdb()
    settings.configure(
        DATABASES={"default": {}} | {db.name: _connection(db) for db in databases},
        DATABASE_ROUTERS=[ByVendor()],
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        INSTALLED_APPS=["sales"],
    )
    django.setup()


def _connection(db):
    engine = "postgresql" if db.dialect == "postgres" else "mysql"
    place = {"NAME": db.name, "USER": db.user, "HOST": db.host, "PORT": db.port}
    return {"ENGINE": f"django.db.backends.{engine}", **place}


def with_django(home, db, number) -> str:
    """Applies the migration, and gives what `sqlmigrate` printed for it just before."""
    from django.core.management import call_command

    step, printed = ("sales", f"{number:04}_step"), io.StringIO()
    call_command("sqlmigrate", *step, database=db.name, stdout=printed, no_color=True)
    call_command("migrate", *step, database=db.name, verbosity=0, skip_checks=True)
    return printed.getvalue()


def with_alembic(home, db, number) -> str:
    """Applies the revision, and gives what `upgrade --sql` printed for it."""
    from alembic import command
    from alembic.config import Config

    config = Config(output_buffer=(printed := io.StringIO()))
    driver = "psycopg" if db.dialect == "postgres" else "pymysql"
    config.set_main_option("script_location", str(home / "crm"))
    config.set_main_option("sqlalchemy.url", db.url.replace("://", f"+{driver}://"))
    command.upgrade(config, f"r{number - 1}:r{number}" if number > 1 else "r1", sql=True)
    command.upgrade(config, f"r{number}")
    return printed.getvalue()
