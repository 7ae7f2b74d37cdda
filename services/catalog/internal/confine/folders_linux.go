package confine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
)

// folders are the home and the temporary folder of a confined process. It can
// make nothing directly in a folder above a secret, so in place of such a folder
// it gets one of its own.
type folders struct {
	// env is the process's environment, with HOME and TMPDIR to match.
	env []string
	// realHome is empty unless HOME was replaced.
	realHome string
	// temporary are the folders that go when the process ends.
	temporary []string
}

func ownFolders(env []string, z zone) (*folders, error) {
	f := &folders{env: env}
	if z.touches(cmp.Or(lookUp(env, "TMPDIR"), "/tmp")) {
		folder, err := f.makeTemporary()
		if err != nil {
			return nil, err
		}
		f.env = set(f.env, "TMPDIR", folder)
	}

	realHome := homeOf(f.env)
	if !z.touches(realHome) {
		return f, nil
	}
	home, ok := lastingHome(realHome, z)
	if !ok {
		var err error
		if home, err = f.makeTemporary(); err != nil {
			f.remove()
			return nil, err
		}
	}
	f.realHome = realHome
	f.env = set(f.env, "HOME", home)
	return f, nil
}

// lastingHome makes a home that outlasts the process, so that what npx and the
// like download is kept. It fails where the user has no cache folder to write in.
func lastingHome(realHome string, z zone) (home string, ok bool) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", false
	}
	sum := sha256.Sum256([]byte(realHome))
	home = filepath.Join(cache, "toolcrib", fmt.Sprintf("home-%x", sum[:4]))
	return home, !z.touches(home) && os.MkdirAll(home, 0o700) == nil
}

func (f *folders) makeTemporary() (string, error) {
	folder, err := os.MkdirTemp("", "toolcrib-server-")
	if err != nil {
		return "", fmt.Errorf("making it a folder of its own: %w", err)
	}
	f.temporary = append(f.temporary, folder)
	return folder, nil
}

func (f *folders) remove() {
	for _, folder := range f.temporary {
		if err := os.RemoveAll(folder); err != nil {
			slog.Warn("cannot remove a stdio server's temporary folder", "error", err)
		}
	}
}

// mirror fills a process's own home with links to what it may use of the real
// one, so that .npmrc and the like still apply. Entries that are there stay, and
// one that cannot be made costs only that setting.
func mirror(realFolder, ownFolder string, z zone) {
	entries, _ := os.ReadDir(realFolder)
	for _, entry := range entries {
		original := filepath.Join(realFolder, entry.Name())
		own := filepath.Join(ownFolder, entry.Name())
		switch {
		case !z.touches(original):
			_ = os.Symlink(original, own)
		case entry.IsDir() && z.holders.hasPath(original):
			_ = os.Mkdir(own, 0o700)
			mirror(original, own, z)
		}
	}
}
