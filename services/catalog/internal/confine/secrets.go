package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is how many symbolic links one path may lead through, as on Linux.
const maxLinks = 40

// secrets are the absolute paths that a process must not reach. No folder on the
// way to one is a symbolic link. The links that lead to a secret are among them,
// since whoever can replace such a link decides what the catalog reads.
type secrets []string

// secrets looks at the disk anew each time, because files are added beside the
// known ones, and mounted secrets move when they are rotated.
func (r Rules) secrets() (secrets, error) {
	var found secrets
	for _, path := range slices.Concat(r.SecretPath, defaultDatabaseFiles()) {
		steps, err := follow(path)
		if err != nil {
			return nil, err
		}
		found = append(found, steps...)
	}
	for _, file := range r.SecretFiles {
		steps, err := followWithNeighbors(file)
		if err != nil {
			return nil, err
		}
		found = append(found, steps...)
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

// followWithNeighbors is follow for a file, and for the private files beside it
// and beside its target.
func followWithNeighbors(file string) ([]string, error) {
	// A pipe leaves nothing on disk to keep.
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	found, err := follow(file)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	target := found[len(found)-1]
	for _, folder := range []string{filepath.Dir(file), filepath.Dir(target)} {
		// A process cannot be allowed anything in a folder that cannot be listed.
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			neighbor := filepath.Join(folder, entry.Name())
			if !isPrivateFile(neighbor) {
				continue
			}
			steps, err := follow(neighbor)
			if err != nil {
				return nil, err
			}
			found = append(found, steps...)
		}
	}
	return found, nil
}

func isPrivateFile(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	// Landlock does not stop chmod, so a token's file must count whatever its mode.
	return info.Mode()&0o004 == 0 || filepath.Ext(path) == ".token"
}

// follow returns each symbolic link that a path leads through, and then where it
// ends. The end need not exist. An empty path has no steps.
func follow(path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}
	var links []string
	reached, rest := splitRoot(from(here, path))
	for len(rest) > 0 {
		next := filepath.Join(reached, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			reached = next
			continue
		}
		links = append(links, next)
		if len(links) > maxLinks {
			return nil, &fs.PathError{Op: "follow", Path: path, Err: errors.New("too many symbolic links")}
		}
		root, names := splitRoot(from(reached, target))
		reached = root
		rest = append(names, rest...)
	}
	return append(links, reached), nil
}

// from makes a path absolute. Unlike filepath.Join it leaves ".." in place, which
// after a symbolic link does not lead back to where the link is.
func from(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return folder + string(filepath.Separator) + path
}

func splitRoot(path string) (root string, names []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}

// above returns the folders that hold a path, from the nearest to the root.
func above(path string) []string {
	var folders []string
	for filepath.Dir(path) != path {
		path = filepath.Dir(path)
		folders = append(folders, path)
	}
	return folders
}

// holders returns each folder that lies above a secret.
func (s secrets) holders() []string {
	var folders []string
	for _, path := range s {
		folders = append(folders, above(path)...)
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// files is a set of files and folders by identity, so that another spelling, a
// hard link or a bind mount of one is also in it.
type files []fs.FileInfo

func identify(paths []string) files {
	var set files
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil {
			set = append(set, info)
		}
	}
	return set
}

func (f files) has(info fs.FileInfo) bool {
	return slices.ContainsFunc(f, func(member fs.FileInfo) bool { return os.SameFile(member, info) })
}

func (f files) hasPath(path string) bool {
	info, err := os.Stat(path)
	return err == nil && f.has(info)
}

// zone is the secrets and the folders above them, as they are on disk.
type zone struct {
	secrets files
	holders files
}

func (s secrets) zone() zone {
	return zone{secrets: identify(s), holders: identify(s.holders())}
}

// touches reports whether a path is a secret, lies in one, or holds one.
func (z zone) touches(path string) bool {
	steps, err := follow(path)
	if err != nil || len(steps) == 0 {
		// The system cannot follow it either.
		return false
	}
	end := steps[len(steps)-1]
	return z.holders.hasPath(end) || z.secrets.hasPath(end) || slices.ContainsFunc(above(end), z.secrets.hasPath)
}
