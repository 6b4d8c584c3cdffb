from joincount.cli import run

run()
