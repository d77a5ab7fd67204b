import os
import subprocess
import sys

# In a process of its own, since Prefect keeps one database configuration for each process.
PROGRAM = """
import asyncio
from sqlalchemy import text
from prefect.server.database import provide_database_interface
from picmill.stack.prefect_server import prefect_app

async def run(statement):
    async with provide_database_interface().session_context(begin_transaction=True) as session:
        return await session.execute(text(statement))

async def add_one():
    async with provide_database_interface().session_context(begin_transaction=True) as session:
        seen = await session.scalar(text("SELECT count(*) FROM turns"))
        await asyncio.sleep(0.1)
        await session.execute(text(f"INSERT INTO turns VALUES ({seen})"))

async def main():
    await run("CREATE TABLE turns (seen)")
    await asyncio.gather(*(add_one() for _ in range(5)))
    print(*(await run("SELECT seen FROM turns")).scalars())

prefect_app(ephemeral=True)
asyncio.run(main())
"""


def test_transactions_that_read_and_then_write_take_turns(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = str(tmp_path)
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True) == "0 1 2 3 4\n"
