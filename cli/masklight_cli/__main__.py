from masklight_cli.main import run

run()
